# The options of plain `snakemake`, which `--config KEY=VALUE` or `--configfile FILE` changes.
# Such a file may also change the scale's own settings, as README.md in this folder describes.
scale: demo # demo, laptop, reference, gpu or paper
studies: null # a list, such as [pacific, apa]. By default, all.
overrides: null # a file of changes to the scale's settings, or a list of such files
data: null # a folder with the benchmarks' files. By default, they are downloaded.
without: null # models to leave out
site: null # a cluster's settings: see site.yaml
name: null # of an experiment, whose outcomes and report are kept apart
