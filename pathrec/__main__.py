from pathrec.cli.main import main

main()
