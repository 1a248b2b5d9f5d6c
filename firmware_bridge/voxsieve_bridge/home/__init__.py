"""Tells Home Assistant who spoke, over Wyoming and MQTT. It needs the extra `home`."""
