from voxsieve_train.cli import main

raise SystemExit(main())
