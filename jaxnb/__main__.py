from jaxnb.cli import main

main()
