from safetools._cli import main

main(prog_name="safetools")
