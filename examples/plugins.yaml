# A new reward and a new prompting method, beside the shipped ones on two benchmarks:
#   ./reproduce pacific bace --config examples/plugins.yaml --name plugins
# A method that no study names joins every study that it fits.
plugins: [plugins.py]
