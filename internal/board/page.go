package board

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
)

var (
	//go:embed page/page.html
	html string
	//go:embed page/page.css
	css string
	//go:embed page/page.js
	commonScript string
	//go:embed page/live.js
	liveScript string
	//go:embed page/lookup.js
	lookupScript string

	script = commonScript + liveScript + lookupScript
	page   = strings.NewReplacer("/*style*/", css, "/*script*/", script).Replace(html)
	policy = "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; style-src " + hashSource(css) + "; script-src " + hashSource(script)
)

func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
