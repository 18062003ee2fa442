<?xml version="1.0"?>
<!-- An invented six-axis arm of 0.9 m reach, with a gripper. It stands upright at zero angles. -->
<robot name="arm">
  <link name="pedestal"/>
  <link name="turret">
    <inertial>
      <origin xyz="0.02 0 0.08"/>
      <mass value="9"/>
      <inertia ixx="0.07" iyy="0.08" izz="0.06" ixy="0" ixz="-0.006" iyz="0"/>
    </inertial>
  </link>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0.04 0.17"/>
      <mass value="6.5"/>
      <inertia ixx="0.13" iyy="0.12" izz="0.02" ixy="0" ixz="0" iyz="0.004"/>
    </inertial>
  </link>
  <link name="elbow_housing">
    <inertial>
      <origin xyz="0.01 0 0.04"/>
      <mass value="3.5"/>
      <inertia ixx="0.015" iyy="0.016" izz="0.009" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.13"/>
      <mass value="2.8"/>
      <inertia ixx="0.024" iyy="0.023" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.03"/>
      <mass value="0.9"/>
      <inertia ixx="0.0016" iyy="0.0014" izz="0.0009" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="flange"/>
  <link name="tool">
    <inertial>
      <origin xyz="0.02 0 0.06" rpy="0 0.3 0"/>
      <mass value="2"/>
      <inertia ixx="0.009" iyy="0.012" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="waist" type="revolute">
    <parent link="pedestal"/>
    <child link="turret"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="150" velocity="3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0.05 0 0.15"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="200" velocity="3"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="elbow_housing"/>
    <origin xyz="0 0 0.4"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="2.5" effort="100" velocity="4"/>
  </joint>
  <joint name="roll" type="revolute">
    <parent link="elbow_housing"/>
    <child link="forearm"/>
    <origin xyz="0.03 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="30" velocity="6"/>
  </joint>
  <joint name="pitch" type="revolute">
    <parent link="forearm"/>
    <child link="hand"/>
    <origin xyz="0 0 0.28"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="30" velocity="6"/>
  </joint>
  <joint name="twist" type="continuous">
    <parent link="hand"/>
    <child link="flange"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit effort="15" velocity="8"/>
  </joint>
  <joint name="tool_mount" type="fixed">
    <parent link="flange"/>
    <child link="tool"/>
    <origin xyz="0 0 0.01" rpy="0 0 0.5"/>
  </joint>
</robot>
