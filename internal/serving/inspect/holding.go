package inspect

import (
	"reflect"
	"slices"
	"strings"
)

// Holding lists the routes that have a handler, for people: "GET, POST /users".
// A route for every method is its path alone.
func (stacks Routes) Holding(handler reflect.Value) (labels []string) {
	var paths []string
	methods, stacksOf := map[string][]string{}, map[string]int{}
	for _, routes := range stacks {
		var seen []string
		for _, route := range routes {
			if !slices.Contains(route.Handlers, handler) || slices.Contains(seen, route.Path) {
				continue
			}
			seen = append(seen, route.Path)
			if stacksOf[route.Path] == 0 {
				paths = append(paths, route.Path)
			}
			stacksOf[route.Path]++
			if route.Method != "HEAD" || !slices.Contains(methods[route.Path], "GET") {
				methods[route.Path] = append(methods[route.Path], route.Method)
			}
		}
	}
	for _, path := range paths {
		switch {
		case stacksOf[path] < len(stacks):
			labels = append(labels, strings.Join(methods[path], ", ")+" "+path)
		case path == "/":
			labels = append(labels, "every path")
		default:
			labels = append(labels, path)
		}
	}
	return labels
}
