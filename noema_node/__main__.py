from noema_node.cli import main

main()
