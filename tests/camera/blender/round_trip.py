"""Run inside Blender, to make the fixtures beside this file from cameras that Save Camera wrote:

blender --background --factory-startup --python round_trip.py -- ours.chan ours.glb FOLDER

Each is imported by Blender's own importer and exported in the other format. `seen.json` has where Blender's camera
shows a point, as shares of a 16:9 frame from its top left.
"""

import json
import sys

import addon_utils
import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

np.bool = bool  # Blender 3.4's glTF importer predates NumPy 1.24
chan, glb, folder = sys.argv[-3:]
POINT = Vector((0.5, 4.3, 1.0))  # (0.5, -1, 4.3) in the scene's axes


def empty_scene():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    addon_utils.enable("io_anim_nuke_chan")
    bpy.context.scene.frame_end = 12
    return bpy.context.scene


def seen(scene, camera):
    uv = []
    for frame in range(1, 13):
        scene.frame_set(frame)
        x, y, _ = world_to_camera_view(scene, camera, POINT)
        uv.append([round(x, 6), round(1 - y, 6)])
    return uv


scene = empty_scene()
bpy.ops.object.camera_add()
bpy.ops.import_scene.import_chan(filepath=chan, sensor_width=32, sensor_height=18)
views = {"chan": seen(scene, bpy.context.object)}
bpy.ops.export_scene.gltf(filepath=f"{folder}/from_our_chan.glb", export_cameras=True)

scene = empty_scene()
bpy.ops.import_scene.gltf(filepath=glb)
bpy.context.view_layer.objects.active = next(each for each in scene.objects if each.type == "CAMERA")
views["glb"] = seen(scene, bpy.context.object)
bpy.ops.export.export_chan(filepath=f"{folder}/from_our_glb.chan")
with open(f"{folder}/seen.json", "w") as file:  # noqa: PTH123
    json.dump(views, file)
