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

// Each model heads its own lines. Where columns are many, an interval goes beneath its value.
#let results(headings, lines) = {
  let grouped = headings.first() == "Model"
  let headings = headings.slice(int(grouped))
  let cell(body) = {
    let parts = body.split(" [")
    if headings.len() > 6 and parts.len() == 2 [#parts.first() \ #text(6.5pt, "[" + parts.last())] else { body }
  }
  let cells = ()
  for (at, line) in lines.enumerate() {
    if grouped and (at == 0 or lines.at(at - 1).first() != line.first()) {
      cells.push(table.cell(colspan: headings.len(), fill: luma(242), emph(line.first())))
    }
    cells += line.slice(int(grouped)).map(cell)
  }
  let columns = (auto,) + (1fr,) * (headings.len() - 1)
  ruled(headings, cells, columns, (x, y) => if x == 0 { left } else { center })
}

#let exhibit(one) = block(breakable: one.lines.len() > 16, above: 1.6em, below: 1.6em, width: 100%)[
  #let caption = text(size: 9pt)[*#one.label.* #one.caption #aside(one.departures)]
  #if one.kind == "figure" {
    image(one.file, width: 100%)
    caption
  } else if one.kind == "quotation" {
    let count = one.headings.len()
    listing(one.headings, one.lines, if count == 2 { (auto, 1fr) } else { (auto,) * count })
    caption
  } else {
    caption
    results(one.headings, one.lines)
  }
]
