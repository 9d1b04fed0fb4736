"""What the tests share: real tools, a stand-in tree, and a way to run opbuild."""
