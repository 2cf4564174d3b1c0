from wakeline_cli.main import main

main()
