"""Commands and reporters: only this package and the build backend print or exit."""
