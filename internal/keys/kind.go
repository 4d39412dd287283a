package keys

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/limiter/limiter/core"
)

// Kind says what a key function counts by, and reads its keys from typed text.
type Kind struct {
	Label string
	// Find returns the keys that text may stand for, the likeliest first. The text
	// is not empty, and has no spaces around it.
	Find func(text string) []core.Key
}

// The Kinds that need no argument.
var (
	UnknownKind = Kind{"the app's own key function", func(string) []core.Key { return nil }}
	CustomKind  = Kind{"a value that the app chooses", func(text string) []core.Key { return spelled(text, Custom) }}

	// GivenKind is for a limiter that has no key function.
	GivenKind = Kind{"the key that the app gives", FirstOfKind([]Kind{AddressKind(DefaultV6Bits), UserKind, CustomKind}).Find}

	UserKind = Kind{"user", func(text string) []core.Key {
		if TypedAddress(text).IsValid() {
			return nil
		}
		return spelled(text, User[string])
	}}

	OrganizationKind = Kind{"organization and address", func(text string) []core.Key {
		words := strings.Fields(text)
		last := len(words) - 1
		return present(OrganizationIP(strings.Join(words[:last], " "), TypedAddress(words[last])))
	}}

	RouteKind = Kind{"route", func(text string) []core.Key {
		method, template, _ := strings.Cut(text, " ")
		if !strings.Contains(template, "/") {
			return nil
		}
		return present(Route(method, template))
	}}
)

// AddressKind is ByIP's.
func AddressKind(v6Bits int) Kind {
	return Kind{"address", func(text string) []core.Key { return present(IP(TypedAddress(text), []int{v6Bits})) }}
}

// SessionKind is BySession's.
func SessionKind(names []string) Kind {
	return Kind{"session cookie", func(text string) (found []core.Key) {
		if TypedAddress(text).IsValid() || isEmail(text) {
			return nil
		}
		for _, name := range names {
			found = append(found, Session(name, strings.TrimPrefix(text, name+"=")))
		}
		return present(found...)
	}}
}

// HeaderKind is ByHeader's.
func HeaderKind(name string) Kind {
	return Kind{"the header " + name, func(text string) []core.Key {
		if strings.EqualFold(name, "Authorization") && !strings.Contains(text, " ") {
			return present(Header(name, "Bearer "+text), Header(name, text))
		}
		return spelled(text, func(value string) core.Key { return Header(name, value) })
	}}
}

// ParamKind is ByParam's.
func ParamKind(name string) Kind {
	return Kind{"the path's :" + name, func(text string) []core.Key {
		return spelled(text, func(value string) core.Key { return Param(name, value) })
	}}
}

// FirstOfKind is FirstOf's.
func FirstOfKind(parts []Kind) Kind {
	return Kind{labels(parts, ", or else "), func(text string) (found []core.Key) {
		for _, part := range parts {
			found = append(found, part.Find(text)...)
		}
		return present(found...)
	}}
}

// JoinKind reads the parts in order, with spaces between them.
func JoinKind(parts []Kind) Kind {
	return Kind{labels(parts, " and "), func(text string) (found []core.Key) {
		words := strings.Fields(text)
		if len(words) > 2*len(parts) { // a route takes two
			return nil
		}
		for _, split := range splits(parts, words) {
			found = append(found, Joined(split))
		}
		return present(found...)
	}}
}

// splits returns each way to share words among parts, as one key for each part.
func splits(parts []Kind, words []string) (all [][]core.Key) {
	if len(parts) == 0 && len(words) == 0 {
		return [][]core.Key{nil}
	}
	for n := 1; len(parts) > 0 && n <= min(len(words), 2); n++ {
		for _, key := range parts[0].Find(strings.Join(words[:n], " ")) {
			for _, rest := range splits(parts[1:], words[n:]) {
				all = append(all, append([]core.Key{key}, rest...))
			}
		}
	}
	return all
}

func labels(kinds []Kind, separator string) string {
	var all []string
	for _, kind := range kinds {
		all = append(all, kind.Label)
	}
	return strings.Join(all, separator)
}

// spelled tries an e-mail address in lower case too, as most apps keep them.
func spelled(text string, keyOf func(string) core.Key) []core.Key {
	if isEmail(text) {
		return present(keyOf(strings.ToLower(text)), keyOf(text))
	}
	return present(keyOf(text))
}

func isEmail(text string) bool { return strings.Index(text, "@") > 0 }

// present drops zero keys and repeats.
func present(keys ...core.Key) (kept []core.Key) {
	for _, key := range keys {
		if key != (core.Key{}) && !slices.Contains(kept, key) {
			kept = append(kept, key)
		}
	}
	return kept
}

// TypedAddress reads an address as logs show it: perhaps in brackets, or with a port.
func TypedAddress(text string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap()
	}
	addr, _ := netip.ParseAddr(strings.Trim(text, "[]")) // the zero Addr says that it is none
	return addr.Unmap()
}
