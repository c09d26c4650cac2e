from hwqnn.cli.app import main

main()
