from eddy._command import main

main()
