// What we changed after we had seen results. Where it can, each part gives this run's result under the first rule.
#import "facts.typ": *

#let all-claims = content.studies.map(one => one.facts.verdicts.values()).flatten()
#let unmoved = all-claims.filter(found => found.why == ("unchanged",))
#let withdrawn = all-claims.filter(found => "withdrawn" in found.why)
#let stated(found) = [“#found.statement.trim(".", at: end)”]

#let declared = [
  *What we changed after seeing results.* The rules on seeds, on controls and on training that moves too little are
  later than our reference run, and the supplement still gives the interval of each claim that they affect. At first we asked only that training change some item. Now a method counts as unmoved if
  the measure is within #content.least_change of its start's, and the two either differ on under #percent(content.least_change) of the items or
  rank them with a correlation of #content.same_ranking or more. One that changed most of its decisions to ask always counts as moved.
  #if unmoved != () [
    By the interval alone, #unmoved.map(found => [#stated(found) would be #found.by_interval]).join([; ], last: [; and ]).
  ]
  #if withdrawn != () {
    let tally = ("supported", "contradicted", "inconclusive").map(word => (word, withdrawn.filter(found => found.by_interval == word).len()))
    [We also withdrew #in-words(withdrawn.len()) #if withdrawn.len() == 1 [claim] else [claims], such as #stated(withdrawn.first()), because
      #withdrawn.map(found => found.withdrawn).dedup().join([, or because ]). We count those as uninformative. By the interval alone,
      #tally.filter(((_, count)) => count > 0).map(((word, count)) => [#in-words(count) would be #word]).join([, ], last: [ and ]).]
  }
  #given(claim("pacific", "spans_stay_poor"), found => {
    let of(metric) = result("pacific", "pacific_spans", "true_reply", metric, of: found.model)
    given(of("final_accuracy"), of("exact_match"), (ours, official) => [
      We loosened the scorer of PACIFIC's copied answers after writing their claims: with the reply, #found.model has
      #ours.number by ours, and #official.number by the official one.
    ])
  })
  #given(study("matrix"), _ => [For the reference run, we enlarged IGLU's test set after seeing a result on part of it.])
]
