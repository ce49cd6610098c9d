from steertui.cli.main import main

main()
