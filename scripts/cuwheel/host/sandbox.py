from cuwheel.host.python_environment import PythonEnvironment, find_users_pythons  # ALIAS

Sandbox = PythonEnvironment
users_pythons = find_users_pythons
