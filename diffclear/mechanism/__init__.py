"""What a mechanism is: bodies, joints, forces and sensors."""
