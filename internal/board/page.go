package board

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"strings"
)

var (
	//go:embed page/page.html
	html string
	//go:embed page/page.css
	css string
	//go:embed page/*.js
	scripts embed.FS

	script = joined("page.js", "fleet.js", "live.js", "blocks.js", "lookup.js", "orders.js")
	page   = strings.NewReplacer("/*style*/", css, "/*script*/", script).Replace(html)
	policy = "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; style-src " + hashSource(css) + "; script-src " + hashSource(script)
)

func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func joined(names ...string) string {
	var all []byte
	for _, name := range names {
		file, _ := scripts.ReadFile("page/" + name) // it is embedded
		all = append(all, file...)
	}
	return string(all)
}
