"""The scripts that stackfit is compared with, each a program that imports nothing from stackfit."""
