# whentoask run own --config examples/own.yaml
# notices.csv is invented, by a model, for this example.
studies:
  own:
    datasets:
      notices: {path: examples/notices.csv}
