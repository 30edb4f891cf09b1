from covary_cli.main import main

main(prog_name="covary")
