"""Nodes, graphs, trees and errors: what every other package stands on."""
