from dost_plugin.cli import main

main(prog_name="dost")
