"""Drops users into TR 38.901's urban macro cells with Sionna PHY, and draws each one's channel from its own sector.

Sionna's `UMa` would work out every ray of every sector at every pair of antennas. Its parts are used here instead. The
rays of all seven sites decide the sector; only that link's rays get coefficients, at one element of each panel; and the
other elements differ from it by a plane wave's phase. A test holds this equal to Sionna's own full computation.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamgym.radio.panel import element_gain_db, to_panel_frame

_GPUS = range(torch.cuda.device_count())

with torch.random.fork_rng(_GPUS):  # Sionna reseeds torch on every device, when it is imported or given a seed
    try:
        from sionna.phy import config
        from sionna.phy.channel import subcarrier_frequencies, tr38901
        from sionna.sys import gen_tr38901_multicell_topology
    except ImportError as error:  # Sionna RT, if it was installed last, makes all of Sionna need LLVM
        raise ValueError(
            f"Sionna PHY cannot be imported ({error}): run pip install --force-reinstall --no-deps sionna-no-rt"
        ) from error

ON_CPU: dict[str, Any] = {"precision": "single", "device": "cpu"}
CARRIER_HZ = 30e9
FREQUENCIES_HZ = subcarrier_frequencies(55, 12 * 120e3, **ON_CPU)  # the resource blocks of 80 MHz
_SECTORS = 3
_DROPS = 2  # in a batch; each has a user in each of the 21 sectors
BATCH_USERS = _DROPS * 7 * _SECTORS
# TR 38.901 table 7.5-5: the rays of the two strongest clusters arrive in three groups, this many delay spreads late.
_GROUP_OF_RAY = torch.tensor([0] * 8 + [1] * 4 + [2] * 4 + [1, 1, 0, 0])
_GROUP_DELAYS = torch.tensor([0, 1.28, 2.56])


class Links(NamedTuple):
    """A batch of users, each with its serving sector. Sionna's parts are (users, 1 sector, 2 panels, ...)."""

    positions_m: NDArray  # (users, 3) from the foot of the mast: ahead, to the left and up
    indoor: NDArray
    los: NDArray  # for a user indoors, that of the way to its wall
    path_loss_db: NDArray  # with the walls and the shadowing
    rays: tr38901.Rays
    topology: tr38901.Topology
    k_factor: Tensor
    cluster_spread_s: Tensor


def arrays(panel: tuple[int, int], user_elements: int) -> tuple[tr38901.PanelArray, tr38901.PanelArray]:
    """A sector's panel, and one of a user's."""
    return (
        tr38901.PanelArray(*panel, "dual", "cross", "38.901", CARRIER_HZ, **ON_CPU),
        tr38901.PanelArray(1, user_elements, "dual", "VH", "38.901-handheld", CARRIER_HZ, **ON_CPU),
    )


def draw_sites(indoor: float, isd_m: float) -> tuple[tr38901.UMaScenario, Tensor]:
    """Seven wrapped-around sites with their users, and the way that each of a site's sectors faces."""
    sector_array, user_array = arrays((1, 1), 1)
    sites = tr38901.UMaScenario(CARRIER_HZ, "low", user_array, sector_array, "downlink", spec_version="16.1", **ON_CPU)
    users_m, masts_m, headings, facings, speeds, indoors, _, wrapped_masts_m, _, _, depths_m = (
        gen_tr38901_multicell_topology("UMa", _DROPS, 1, CARRIER_HZ, 1, isd=isd_m, indoor_probability=indoor, **ON_CPU)
    )
    # A site's sectors share all that is drawn, so one of them stands for the three.
    masts_m = masts_m[:, ::_SECTORS]
    site_facings = facings[:, ::_SECTORS]
    wrapped_masts_m = wrapped_masts_m[:, ::_SECTORS]
    sites.set_topology(
        users_m, masts_m, headings, site_facings, speeds, indoors, None, wrapped_masts_m, distance_2d_in=depths_m
    )
    return sites, facings[0, :_SECTORS, 0]


def draw_links(seed: int, indoor: float, isd_m: float) -> Links:
    """Drop a batch of users, and attach each to the sector whose single element it hears best on average."""
    with torch.random.fork_rng(_GPUS):
        config.seed = seed
        sites, sector_yaws_rad = draw_sites(indoor, isd_m)
        draw_parameters = tr38901.LSPGenerator(sites)
        draw_rays = tr38901.RaysGenerator(sites)
        draw_parameters.topology_updated_callback()
        draw_rays.topology_updated_callback()
        parameters = draw_parameters()
        rays = draw_rays(parameters)
        heading_rad = 2 * np.pi * torch.rand(BATCH_USERS, 1, generator=config.torch_rng("cpu"))
        rays.phases = 2 * np.pi * torch.rand(*rays.aoa.shape, 4, generator=config.torch_rng("cpu"))

    path_loss_db = parameters.pathloss - 10 * parameters.sf.log10()
    direct_share = torch.where(sites.los, parameters.k_factor / (1 + parameters.k_factor), 0)
    coupling_db = [_mean_gain_db(sites, rays, direct_share, yaw_rad) - path_loss_db for yaw_rad in sector_yaws_rad]
    strongest = torch.stack(coupling_db, dim=2).flatten(1, 2).argmax(dim=1).flatten()
    site = strongest // _SECTORS
    yaw_rad = sector_yaws_rad[strongest % _SECTORS]

    def serving(by_link: Tensor) -> Tensor:
        """From (drops, sites, users, ...) to (all users, ...)."""
        return by_link.transpose(1, 2).flatten(0, 1)[torch.arange(BATCH_USERS), site]

    def by_panel(by_link: Tensor) -> Tensor:
        return torch.stack([serving(by_link)] * 2, dim=1)[:, None]

    def upright(yaws_rad: Tensor) -> Tensor:
        return torch.nn.functional.pad(yaws_rad[..., None], (0, 2))

    distance_m = serving(sites.distance_2d)
    bearing_rad = serving(sites.los_aod).deg2rad() - yaw_rad
    positions_m = [distance_m * bearing_rad.cos(), distance_m * bearing_rad.sin(), sites.h_ut.flatten()]
    return Links(
        positions_m=torch.stack(positions_m, dim=1).numpy(),
        indoor=sites.indoor.flatten().numpy(),
        los=serving(sites.outdoor_los).numpy(),
        path_loss_db=serving(path_loss_db).numpy(),
        rays=tr38901.Rays(**{name: by_panel(value) for name, value in vars(rays).items() if torch.is_tensor(value)}),
        topology=tr38901.Topology(
            velocities=torch.zeros(BATCH_USERS, 2, 3),
            moving_end="rx",
            los_aoa=by_panel(sites.los_aoa).deg2rad(),
            los_aod=by_panel(sites.los_aod).deg2rad(),
            los_zoa=by_panel(sites.los_zoa).deg2rad(),
            los_zod=by_panel(sites.los_zod).deg2rad(),
            los=by_panel(sites.los),
            distance_3d=by_panel(sites.distance_3d),
            tx_orientations=upright(yaw_rad[:, None]),
            rx_orientations=upright(heading_rad + torch.tensor([np.pi / 2, -np.pi / 2])),
        ),
        k_factor=by_panel(parameters.k_factor),
        cluster_spread_s=by_panel(sites.get_param("cDS")) * 1e-9,
    )


def fading(links: Links, panel: tuple[int, int], user_elements: int) -> Tensor:
    """The channels without their path loss: (users, 2 panels, their elements, samples, the sector's elements).

    The samples are each frequency in each of the four pairs of polarisations. The sector's elements are row-major.
    """
    rays = _after_a_direct_cluster(links.rays, links.topology)
    topology = links.topology
    departures = rays.aod[:, 0, 0] - topology.tx_orientations[:, :, :1], rays.zod[:, 0, 0]
    arrivals = rays.aoa[:, 0] - topology.rx_orientations[:, :, None, :1], rays.zoa[:, 0]
    # The axes are user, panel, cluster, ray, polarisations (q), element, group, antenna and frequency.
    received = torch.einsum(
        "upcrq,upcre->ucpeqr", _ray_coefficients(rays, links), _plane_waves(*arrivals, (1, user_elements))
    )
    in_group = torch.nn.functional.one_hot(_GROUP_OF_RAY)
    sent = _plane_waves(*departures, panel)[..., None, :] * in_group[..., None]
    paths = torch.einsum("ucpeqr,ucrga->ucgpeqa", received, sent)

    spreads_s = torch.zeros_like(rays.delays[:, 0, 0])
    spreads_s.scatter_(1, rays.strongest_cluster_indices[:, 0, 0], links.cluster_spread_s[:, 0])
    delays_s = rays.delays[:, 0, 0, :, None] + spreads_s[..., None] * _GROUP_DELAYS
    turns = _phasors(-2 * np.pi * delays_s[..., None] * FREQUENCIES_HZ)
    return torch.einsum("ucgf,ucgpeqa->upefqa", turns, paths).flatten(3, 4)


def _mean_gain_db(sites: tr38901.UMaScenario, rays: tr38901.Rays, direct_share: Tensor, yaw_rad: Tensor) -> Tensor:
    """The gain of one element of a sector, averaged over each link's rays by their power."""

    def gain(azimuth_rad: Tensor, zenith_rad: Tensor) -> Tensor:
        angles_rad = (each.numpy().ravel() for each in (azimuth_rad, zenith_rad, yaw_rad, torch.zeros(1)))
        return 10 ** (torch.from_numpy(element_gain_db(*to_panel_frame(*angles_rad))).view_as(zenith_rad) / 10)

    scattered = (rays.powers * gain(rays.aod, rays.zod).mean(dim=-1)).sum(dim=-1)
    direct = gain(sites.los_aod.deg2rad(), sites.los_zod.deg2rad())
    return 10 * torch.lerp(scattered, direct, direct_share).log10()


def _after_a_direct_cluster(rays: tr38901.Rays, topology: tr38901.Topology) -> tr38901.Rays:
    """Sionna adds the direct path to the first ray. So put first a cluster without power, which goes the same way."""

    def after(first: Tensor, by_cluster: Tensor) -> Tensor:
        return torch.cat([first.expand_as(by_cluster[:, :, :, :1]), by_cluster], dim=3)

    return tr38901.Rays(
        aoa=after(topology.los_aoa[..., None, None], rays.aoa),
        aod=after(topology.los_aod[..., None, None], rays.aod),
        zoa=after(topology.los_zoa[..., None, None], rays.zoa),
        zod=after(topology.los_zod[..., None, None], rays.zod),
        delays=after(torch.zeros(()), rays.delays),
        powers=after(torch.zeros(()), rays.powers),
        phases=after(torch.zeros(()), rays.phases),
        xpr=after(torch.ones(()), rays.xpr),
        strongest_cluster_indices=rays.strongest_cluster_indices + 1,
    )


def _ray_coefficients(rays: tr38901.Rays, links: Links) -> Tensor:
    """Between the panels' centres, as (users, panels, clusters, rays, 4 pairs of polarisations)."""

    def apart(by_ray: Tensor) -> Tensor:
        return by_ray.flatten(3, 4).unsqueeze(4)

    clusters, per_cluster = rays.aoa.shape[3:]
    each_its_own_cluster = tr38901.Rays(
        delays=torch.zeros_like(rays.aoa).flatten(3) + torch.arange(clusters * per_cluster),  # Sionna sorts by these
        powers=rays.powers.repeat_interleave(per_cluster, dim=3) / per_cluster,
        aoa=apart(rays.aoa),
        aod=apart(rays.aod),
        zoa=apart(rays.zoa),
        zod=apart(rays.zod),
        xpr=apart(rays.xpr),
        phases=apart(rays.phases),
    )
    generator = tr38901.ChannelCoefficientsGenerator(CARRIER_HZ, *arrays((1, 1), 1), subclustering=False, **ON_CPU)
    coefficients, _ = generator(1, 1.0, links.k_factor, each_its_own_cluster, links.topology)
    return coefficients.reshape(BATCH_USERS, 2, clusters, per_cluster, 4)


def _plane_waves(azimuth_rad: Tensor, zenith_rad: Tensor, panel: tuple[int, int]) -> Tensor:
    """The phase at each element of an upright panel, from its centre, along a new last axis."""
    rows, columns = (torch.arange(count) - (count - 1) / 2 for count in panel)
    up = _phasors(np.pi * zenith_rad.cos()[..., None] * rows)
    left = _phasors(np.pi * (zenith_rad.sin() * azimuth_rad.sin())[..., None] * columns)
    return (up[..., None] * left[..., None, :]).flatten(-2)


def _phasors(phases_rad: Tensor) -> Tensor:
    return torch.complex(phases_rad.cos(), phases_rad.sin())
