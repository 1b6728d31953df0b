from jaxnb.cli import program

program()
