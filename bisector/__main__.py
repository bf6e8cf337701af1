from bisector.cli.main import main

main(prog_name="bisect-kernel")
