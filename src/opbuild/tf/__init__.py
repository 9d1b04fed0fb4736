"""Knowledge of TensorFlow source trees and installs, including every version difference."""
