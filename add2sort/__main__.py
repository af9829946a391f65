from add2sort.cli import main

raise SystemExit(main())
