"""The bus on Kafka, for roles in separate processes. Private."""
