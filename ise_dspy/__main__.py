from ise_dspy.cli import main

main()
