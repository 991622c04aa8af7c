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

// Each group of lines has a title across the table.
#let grouped(headings, groups, columns, align: left) = {
  let band(title) = table.header(level: 2, table.cell(colspan: headings.len(), align: left, fill: luma(242), emph(title)))
  ruled(headings, groups.map(((title, lines)) => (band(title), lines)).flatten(), columns, align)
}

#let verdict(word) = text(weight: "bold", fill: verdict-colours.at(word, default: luma(95)), word)

// One page, however many studies and models there are.
#let scoreboard(studies) = page(margin: (x: 1.8cm, top: 2cm, bottom: 1.8cm), {
  heading[Scoreboard]
  let body = {
    set text(size: 9pt)
    set par(justify: false)
    aside[A paper's main claim is in bold. † marks a claim of our own.]
    for study in studies {
      let board = study.scoreboard
      let row(line) = (
        text(weight: if line.primary { "bold" } else { "regular" }, line.statement) + if line.ours [ †],
        ..line.verdicts.map(verdict),
      )
      block(above: 0.7em, table(
        columns: (1fr,) + (calc.min(2.9cm, 9cm / board.models.len()),) * board.models.len(),
        stroke: none,
        inset: (x: 3pt, y: 3pt),
        fill: (x, y) => if y == 0 { luma(238) },
        emph(study.title), ..board.models.map(name => text(7pt, name)),
        ..board.lines.map(row).flatten(),
      ))
    }
  }
  block(height: 1fr, layout(room => {
    let shrink = calc.min(1, room.height / measure(body, width: room.width).height)
    scale(shrink * 100%, origin: top + left, reflow: true, block(width: room.width / shrink, body))
  }))
})

#let claims(study) = {
  block(sticky: true)[#study.paper.]
  let row(claim) = (
    table.cell(breakable: false)[
      #claim.statement #if claim.primary [_(primary)_] \
      #aside[#claim.test. Source: #claim.source. #claim.departures.]
    ],
    claim.published,
    [#claim.measured \ #aside(claim.level)],
    [
      #verdict(claim.verdict) \
      #aside(claim.reason)
    ],
  )
  let cells = study.claims.map(row).flatten()
  ruled(("Claim", "Published", "Measured", "Verdict"), cells, (1fr, 2.2cm, auto, 2.7cm), left)
}

// Each model or setting heads its own lines. Where columns are many, an interval goes beneath its value.
#let results(headings, lines) = {
  let banded = headings.first() in ("Model", "Setting")
  let headings = headings.slice(int(banded))
  let cell(body) = {
    let parts = body.split(" [")
    if headings.len() > 6 and parts.len() == 2 [#parts.first() \ #text(6.5pt, "[" + parts.last())] else { body }
  }
  let columns = (auto,) + (1fr,) * (headings.len() - 1)
  let align = (x, y) => if x == 0 { left } else { center }
  if banded {
    let of(title) = lines.filter(line => line.first() == title).map(line => line.slice(1).map(cell))
    grouped(headings, lines.map(array.first).dedup().map(title => (title, of(title))), columns, align: align)
  } else {
    ruled(headings, lines.flatten().map(cell), columns, align)
  }
}

#let exhibit(one) = block(breakable: one.lines.len() > 16, above: 1.6em, below: 1.6em, width: 100%)[
  #let caption = text(size: 9pt)[*#one.label.* #one.caption #aside(one.departures)]
  #if one.finding != "" { par(one.finding) }
  #if one.kind == "figure" {
    // A figure of many models' panels must still fit a page.
    layout(room => {
      let natural = measure(image(one.file, width: room.width)).height
      align(center, image(one.file, height: calc.min(natural, 20cm)))
    })
    caption
  } else if one.kind == "quotation" {
    let count = one.headings.len()
    listing(one.headings, one.lines, if count == 2 { (auto, 1fr) } else { (auto,) * count })
    caption
  } else {
    block(sticky: true, caption)
    results(one.headings, one.lines)
  }
]
