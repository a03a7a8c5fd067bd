"""Inferring a TFMD Schema from data, and validating data against one."""
