"""The dashboard: pages drawn on the server, in English and Spanish. Private."""
