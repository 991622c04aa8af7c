usage:
  mandatory-flags:
    desc: "Install the package first, with `pip install '.[train]'` in a clone."
    flags: "--cores 2"
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
