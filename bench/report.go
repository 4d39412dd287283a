package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const tableHead = `| Work | limiter | Allocations | Best peer | Ratio | Target | Ratio to the rueidis script |
|---|--:|--:|---|--:|--:|--:|
`

type result struct {
	row
	figures []figure
}

// against returns the best peer and the rueidis script, where the row has them.
func (r result) against() (peer, script *figure) {
	for i := range r.figures[1:] {
		if f := &r.figures[i+1]; f.Name == expert {
			script = f
		} else if peer == nil || f.Value < peer.Value {
			peer = f
		}
	}
	return peer, script
}

func (r result) ratio(f *figure) float64 { return f.Value / r.figures[0].Value }

func times(ratio float64) string {
	if ratio >= 100 {
		return fmt.Sprintf("%.0fx", ratio)
	}
	return fmt.Sprintf("%.3gx", ratio)
}

func (r result) line() string {
	cells := [7]string{r.name, r.figures[0].String()}
	if allocs := r.figures[0].Allocs; allocs > 0 { // 0 is not measured: a round itself makes a few
		cells[2] = fmt.Sprint(math.Round(allocs*10) / 10)
	}
	peer, script := r.against()
	if peer != nil {
		cells[3], cells[4] = peer.Name+", "+peer.String(), times(r.ratio(peer))
		if r.target > 0 {
			cells[5] = times(r.target)
			if r.ratio(peer) < r.target {
				cells[5] += ", missed"
			}
		}
	}
	if script != nil {
		cells[6] = times(r.ratio(script))
	}
	return "| " + strings.Join(cells[:], " | ") + " |\n"
}

func (r row) isHeadline() bool {
	return slices.ContainsFunc(headline, func(h row) bool { return h.name == r.name })
}

func writeDocs(dir string, results []result, sockets string) {
	tables := "\n" + tableHead
	for _, r := range results {
		tables += r.line()
	}
	tables += sockets
	page := filepath.Join(dir, "performance.md")
	generated := regexp.MustCompile(`(?s)<!-- make bench -->.*<!-- end -->`)
	check(os.WriteFile(page, generated.ReplaceAllLiteral(must(os.ReadFile(page)), []byte("<!-- make bench -->\n"+tables+"<!-- end -->")), 0o644))
	check(os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(chart(results)), 0o644))
}

// chart draws the headline rows, as bars from 1x on a log scale.
func chart(results []result) string {
	x := func(ratio float64) float64 { return 330 + 130*math.Log10(ratio) }
	var bars strings.Builder
	y := 44
	for _, r := range results {
		peer, _ := r.against()
		if r.target == 0 {
			continue
		}
		end, target := x(r.ratio(peer)), x(r.target)
		fmt.Fprintf(&bars, `<text x="290" y="%d" text-anchor="end">%s</text>`, y+14, html.EscapeString(strings.ReplaceAll(r.name, "`", "")))
		fmt.Fprintf(&bars, `<rect x="%.0f" y="%d" width="%.0f" height="18" fill="#3572c6"/>`, min(end, x(1)), y, math.Abs(end-x(1)))
		fmt.Fprintf(&bars, `<path d="M%.0f %dv24" stroke="#c8420f" stroke-width="2"/>`, target, y-3)
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s</text>`+"\n", max(end, target, x(1))+8, y+14, times(r.ratio(peer)))
		y += 28
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13" fill="#1b1f27">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="24" font-weight="bold">Ratio to the best peer, on a log scale from 1x. The orange mark is the target.</text>
<path d="M330 38V%d" stroke="#9aa4b4"/>
%s</svg>
`, y+8, y, &bars)
}
