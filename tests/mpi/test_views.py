from tests.support import local_cases

TestViews = local_cases(1, "view_cases.py")
