"""Khebour and Krishnaswamy: can a light critic on a frozen model tell when to stop asking?"""
