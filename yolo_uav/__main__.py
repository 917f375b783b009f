"""`python -m yolo_uav`"""

from yolo_uav.cli import main

raise SystemExit(main())
