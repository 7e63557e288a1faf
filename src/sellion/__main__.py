from sellion.cli import main

main()
