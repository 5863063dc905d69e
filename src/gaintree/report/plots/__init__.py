"""Matplotlib plots of trees and charts."""
