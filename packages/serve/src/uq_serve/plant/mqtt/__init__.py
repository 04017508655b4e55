"""MQTT 5, through paho-mqtt."""
