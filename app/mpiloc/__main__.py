from mpiloc.cli import main

main()
