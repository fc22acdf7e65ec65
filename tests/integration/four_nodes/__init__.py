"""Tests on a testbed of four nodes, which has grown from the volumes of the oldest release."""
