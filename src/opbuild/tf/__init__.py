"""What is known about TensorFlow trees and installs. Every version difference lives here."""
