// What we changed after we had seen results. Where it can, each part gives this run's result under the first rule.
#import "facts.typ": *

#let all-claims = content.studies.map(one => one.facts.verdicts.values()).flatten()
#let later-rules = ("unchanged", "unlearnt", "unfair")
#let overruled = all-claims.filter(found => found.why != () and found.why.all(kind => kind in later-rules) and found.by_interval != "inconclusive")
#let withdrawn = all-claims.filter(found => "withdrawn" in found.why)
#let revised = all-claims.filter(found => found.revised != "")
#let stated(found) = text(hyphenate: false)[“#found.statement.trim(".", at: end)”]
#let in-turn(parts) = parts.join([; ], last: [; and ])

#let declared = [
  *What we changed after seeing results.* The rules on seeds, on controls, on losses, on equal terms and on training are
  later than our first reference run, as is Holm's method in place of a stricter one. The supplement still gives the interval of each claim that they affect. At first we asked only that training change some item. Now a method counts as unmoved if
  the measure is within #content.least_change of its start's, and the two either differ on under #percent(content.least_change) of the items or
  rank them with a correlation of #content.same_ranking or more. One that changed most of its decisions to ask always counts as moved.
  #if overruled != () [
    By the interval alone, #in-turn(overruled.map(found => [#stated(found) would be #found.by_interval])).
  ]
  #for found in withdrawn [
    We withdrew #stated(found), because #found.withdrawn. By the interval alone, it would be #found.by_interval.
  ]

  #if revised != () [
    We also changed some tests, and give each result beside that of the first rule.
    #for change in revised.map(found => found.revised).dedup() [
      #upper(change.first())#change.slice(1).
      #for found in revised.filter(found => found.revised == change) [
        #stated(found) is #found.word#if found.value != none [ at #found.text]#if found.others != () [ with #found.model], and by the first rule #found.under_first_rule.
      ]
    ]
  ]
]
