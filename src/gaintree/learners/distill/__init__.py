"""Distillation: growing one tree, the student, on the predictions of a stronger model, the teacher.

A greedy tree runs out of rows as it deepens, and overfits. A teacher's predictions have less
noise than the labels, and are available for as many synthetic rows as the student needs.
"""
