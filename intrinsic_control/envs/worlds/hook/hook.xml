<!-- A gripper on three slides, an L-shaped hook and a box. Lengths are in metres. -->
<mujoco model="hook">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom type="box" solref="0.01 1"/>
    <default class="slide">
      <joint type="slide"/>
      <position kp="40000" dampratio="1" forcerange="-600 600"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.05" armature="20"/>
      <!-- The fingers' travel ends above the table, so they need meet only the objects. -->
      <geom size="0.0135 0.007 0.04" mass="0.5" contype="2" conaffinity="0" rgba=".25 .25 .3 1"/>
      <position kp="30000" dampratio="1"/>
    </default>
  </default>
  <worldbody>
    <geom name="table" pos="1.8 0.75 0.2" size="0.65 0.55 0.2" rgba=".93 .91 .86 1"/>
    <geom name="floor" type="plane" size="0 0 1" rgba=".75 .77 .8 1"/>
    <!-- The origin is the point between the fingers, so the slides' positions are its own. -->
    <body name="gripper" gravcomp="1">
      <joint name="x" class="slide" axis="1 0 0"/>
      <joint name="y" class="slide" axis="0 1 0"/>
      <joint name="z" class="slide" axis="0 0 1"/>
      <geom name="palm" pos="0 0 0.085" size="0.025 0.065 0.02" mass="4" contype="2"
            conaffinity="0" rgba="0 .45 .7 1"/>
      <body name="left finger" pos="0 0.007 0.025" gravcomp="1" childclass="finger">
        <joint name="left" axis="0 1 0"/>
        <geom name="left finger"/>
      </body>
      <body name="right finger" pos="0 -0.007 0.025" gravcomp="1" childclass="finger">
        <joint name="right" axis="0 -1 0"/>
        <geom name="right finger"/>
      </body>
    </body>
    <body name="box">
      <joint type="free" damping="0.01"/>
      <geom name="box" size="0.025 0.025 0.025" mass="2" conaffinity="3" rgba=".8 .47 .65 1"/>
    </body>
    <!-- The origin is the tracked point, half-way between the shaft's middle and its free end. -->
    <body name="hook">
      <joint type="free" damping="0.01"/>
      <geom name="shaft" pos="0.125 0 0" size="0.25 0.02 0.02" mass="10" conaffinity="3"
            rgba=".9 .62 0 1"/>
      <geom name="crosspiece" pos="0.355 0.17 0" size="0.02 0.15 0.02" mass="10" conaffinity="3"
            rgba=".9 .62 0 1"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="x" class="slide"/>
    <position joint="y" class="slide"/>
    <position joint="z" class="slide"/>
    <position joint="left" class="finger"/>
    <position joint="right" class="finger"/>
  </actuator>
</mujoco>
