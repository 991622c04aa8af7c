#import "parts.typ": *

#let about = [
  *Your own data.* This run also puts the methods to data of your own, in the two steps of Su and Healey
  @su2026: the model answers or asks, and if it asks, it gets the user's reply and answers. The prompting
  baselines and APA follow Kim et al. @kim2024.
]

#let findings() = [
  == Your own data

  #study("own").setting #study("own").finding The supplement has every table.
  #for name in settings("own").datasets.keys() { shown("own", name + "_overview")[Results on #name.] }
]

#let measured = (:)
