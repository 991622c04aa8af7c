#let warning = rgb("#D55E00")
#let verdict-colours = (
  reproduced: rgb("#00704F"),
  supported: rgb("#00704F"),
  contradicted: warning,
)
#let aside(body) = text(size: 7.5pt, fill: luma(85), body)

// A table with horizontal rules only.
#let ruled(headings, cells, columns, align) = {
  set text(size: 8.5pt)
  set par(justify: false)
  table(
    columns: columns,
    align: align,
    stroke: none,
    inset: (x: 4pt, y: 3.2pt),
    table.hline(),
    table.header(..headings.map(strong), table.hline(stroke: 0.4pt)),
    ..cells,
    table.hline(),
  )
}

#let listing(headings, lines, columns) = ruled(headings, lines.flatten(), columns, left)

#let scoreboard(study) = {
  block(sticky: true)[*#study.title.* #study.paper.]
  let row(claim) = (
    table.cell(breakable: false)[
      #claim.statement #if claim.primary [_(primary)_] \
      #aside[#claim.test. Source: #claim.source. #claim.departures.]
    ],
    claim.published,
    [#claim.measured \ #aside(claim.level)],
    [
      #text(weight: "bold", fill: verdict-colours.at(claim.verdict, default: luma(70)), claim.verdict) \
      #aside(claim.reason)
    ],
  )
  let cells = study.claims.map(row).flatten()
  ruled(("Claim", "Published", "Measured", "Verdict"), cells, (1fr, 2.2cm, auto, 2.7cm), left)
}

#let exhibit(one) = block(breakable: one.lines.len() > 30, above: 1.6em, below: 1.6em, width: 100%)[
  #let caption = text(size: 9pt)[*#one.label.* #one.caption #aside(one.departures)]
  #if one.kind == "figure" {
    image(one.file, width: 100%)
    caption
  } else if one.kind == "quotation" {
    listing(one.headings, one.lines, (auto, 1fr))
    caption
  } else {
    caption
    let labels = one.headings.filter(name => name in ("Model", "Method", "Metric")).len()
    let columns = (auto,) * labels + (1fr,) * (one.headings.len() - labels)
    ruled(one.headings, one.lines.flatten(), columns, (x, y) => if x < labels { left } else { center })
  }
]
