from whentoask.cli import main

main()
